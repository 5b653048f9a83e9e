"""Programs that run in a peer's process. fairseq's may be Python 3.10, without mlsctl."""
