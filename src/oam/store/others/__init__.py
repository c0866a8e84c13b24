"""The models that other programs keep. What cannot be read is passed over; nothing is written."""
