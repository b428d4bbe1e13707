"""All policy: `machine` decides, with no process and no clock, and `driver` carries it out."""
