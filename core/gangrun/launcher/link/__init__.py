"""The launcher's link to each agent."""
