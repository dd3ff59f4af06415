"""What a conversion knows of Minecraft: the goals of its tasks, its buttons and its fields."""
