"""Moving a late result to where its picture is now."""
