"""Find out which GPU architecture parameters matter, in few simulator hours."""
