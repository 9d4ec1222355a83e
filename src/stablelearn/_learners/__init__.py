"""Ordinary supervised learning on encoded rows: the linear solver, boosted trees and their blend."""
