"""A verdict on scores from elsewhere: reading them, judging them, and reporting."""
