"""Adapters of the Store port. Only these modules import peewee."""
