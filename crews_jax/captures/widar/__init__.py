"""The folders, labels and files of Widar 3.0."""
