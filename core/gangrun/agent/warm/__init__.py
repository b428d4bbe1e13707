"""Fork servers, which hold a role's imports."""
