"""Which of several fits is the best."""
