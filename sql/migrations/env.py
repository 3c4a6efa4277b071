"""Alembic's entry point. `Database` calls it with an open transaction."""

from alembic import context

from warpsweep.sql.schema import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
