from demoprep.pipeline.minecraft.buttons import button_use, warn_of_buttons  # BRIDGE

__all__ = ["button_use", "warn_of_buttons"]
