"""What many groups cost, and whether they slow each other down."""
