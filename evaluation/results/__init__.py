"""What a run leaves behind: its rows and its folder."""
