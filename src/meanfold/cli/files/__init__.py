"""Files in and out: each format becomes a `Source`, whose values are still as written."""
