"""The equations of the ΔC theory, each written once."""
