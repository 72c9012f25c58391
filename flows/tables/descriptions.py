from semlake.lake.descriptions import Described, of_marts, of_schemas

__all__ = ["Described", "of_marts", "of_schemas"]
