"""Readers of formats that hold named arrays: HDF5, Zarr and RLDS."""
