"""Point-spread functions, integrated over pixels."""
