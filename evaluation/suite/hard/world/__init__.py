"""Large phones that many scenarios share."""
