"""The leak tests, and the summary and page that show what they found."""
