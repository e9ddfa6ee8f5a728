"""Runs passes over many models."""
