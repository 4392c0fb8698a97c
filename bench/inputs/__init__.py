"""Generated inputs. Each is seeded, and kept until its generator changes."""
