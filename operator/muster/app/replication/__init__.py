"""Standbys copy the leader's journal, so that it outlives any one Pod. Start with replica.py."""
