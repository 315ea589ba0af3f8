"""What a run is and what it stores. Nothing here imports torch."""
