"""Any table as Arrow values, and what arrays and threads need."""
