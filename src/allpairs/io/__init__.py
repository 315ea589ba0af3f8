"""Users' files and our exports: images, labels and archives."""
