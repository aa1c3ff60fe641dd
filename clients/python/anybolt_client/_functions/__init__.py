"""A plain function as a bolt.

The function runs outside any call of the bolt, on copies of its keys' state. What succeeded is then
committed as one column call, and the other inputs fail. So a failure leaves nothing to take back.
"""
