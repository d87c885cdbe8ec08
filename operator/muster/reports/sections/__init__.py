"""The sections of an explanation, one to a file. `muster.reports.explanation` puts them in order."""
