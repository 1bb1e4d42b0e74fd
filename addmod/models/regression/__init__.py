"""What SpAM, RKHS and CRAM share."""
