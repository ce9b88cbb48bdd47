"""The programs that commands get besides the system's: the user's, and the project's."""
