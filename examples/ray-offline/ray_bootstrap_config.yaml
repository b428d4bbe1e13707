{} # With this file in its home folder, Ray asks no cloud where it is.
