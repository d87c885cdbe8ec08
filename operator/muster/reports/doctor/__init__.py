"""`muster doctor`: finds what would keep Muster from working in a cluster, and says how to fix each thing."""
