"""Bytes in and out: FITS, tables, atomic writes and format stamps."""
