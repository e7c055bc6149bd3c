"""Playing exported models, scoring them, keeping the best and stopping early."""
