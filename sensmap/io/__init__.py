"""Files in and out. FITS, WCS and units stop here."""
