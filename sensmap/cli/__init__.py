"""The commands. Each parses its options, calls one public function and prints."""
