"""XMM-Newton's EPIC cameras."""
