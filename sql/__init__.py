"""The store: its schema, migrations and views, and the operations on them."""
