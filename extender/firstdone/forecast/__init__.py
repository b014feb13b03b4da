"""When each GPU pod will start and finish, and why any GPU stands idle meanwhile.

`forecast` has the engine play the queue out. `rows` and `idle` put that into words, for `firstdone queue`,
`explain`, the Events and the metrics alike.
"""
