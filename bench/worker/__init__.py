"""The worker library beside other ways of reading a stream from Python."""
