"""Carrying out a study's runs, in local processes or on Ray."""
