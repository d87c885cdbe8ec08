"""Standbys copy the leader's journal, so that it outlives any one Pod. replica.py tells the story."""
