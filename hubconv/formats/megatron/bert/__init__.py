"""NeMo's BERT."""
