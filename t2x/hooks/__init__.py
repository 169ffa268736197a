"""What happens between training steps, one job a file."""
