"""What a finished run leaves behind: the result, its tables and the run folder."""
