"""The parts of a report. Each function gives one section, or None where it does not apply."""
