"""A private process that keeps local models loaded between commands. It only runs steps."""
