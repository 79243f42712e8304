"""Checkpoints of Megatron-LM, of Megatron-Bridge, and of NeMo, whose models are built from Megatron's layers."""
