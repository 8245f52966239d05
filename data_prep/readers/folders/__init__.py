"""Readers of folders of videos, images and GIFs, in which only names say what a file is."""
