"""From downloads to binarised datasets. Nothing here imports torch."""
