"""Old protocols and old files. Each module is called where its input is read."""
