from demoprep.pipeline.minecraft.absence import damaged_by_fields  # BRIDGE

__all__ = ["damaged_by_fields"]
